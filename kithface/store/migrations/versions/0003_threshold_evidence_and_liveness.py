"""Each decision's threshold evidence and liveness, the liveness model, and cameras that need it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("threshold_source", sa.String))
    op.add_column("decisions", sa.Column("estimated_fpir", sa.Float))
    op.add_column("decisions", sa.Column("background", sa.BigInteger))
    op.add_column("decisions", sa.Column("runner_up", sa.String))
    op.add_column("decisions", sa.Column("liveness", sa.Float))
    op.add_column(
        "cameras", sa.Column("require_live", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "liveness_model",
        sa.Column("sha256", sa.String, primary_key=True),
        sa.Column("onnx", sa.LargeBinary, nullable=False),
    )
