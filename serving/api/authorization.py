"""Role checks. Each route takes one of the aliases below; an admin passes them all."""

import secrets
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Depends
from fastapi.requests import HTTPConnection
from sqlalchemy import Engine

from kithface.common.roles import Role
from kithface.errors import ForbiddenError
from kithface.store.tokens import Principal, TokenRepository, hash_token
from kithface.workspace import Workspace, get_current_username


class OwnerToken(NamedTuple):
    """The owner's name and token hash, with which another node can verify the token."""

    name: str
    sha256: str

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> OwnerToken:
        return cls(get_current_username(), hash_token(workspace.get_owner_token()))


def create_authenticator(
    engine: Engine, owner_token: OwnerToken
) -> Callable[[str], Principal | None]:
    tokens = TokenRepository(engine)

    def authenticate(token: str) -> Principal | None:
        is_owner_token = secrets.compare_digest(hash_token(token), owner_token.sha256)
        return (
            Principal(owner_token.name, "admin")
            if is_owner_token
            else tokens.authenticate_token(token)
        )

    return authenticate


def _require_roles(*roles: Role) -> Any:
    async def check_role(connection: HTTPConnection) -> Principal:
        principal: Principal = connection.user
        if principal.role not in (*roles, "admin"):
            raise ForbiddenError(f"This needs the role {' or '.join((*roles, 'admin'))}.")
        return principal

    return Depends(check_role)


AnyRole = Annotated[Principal, _require_roles("camera", "operator", "auditor")]
CameraOrOperator = Annotated[Principal, _require_roles("camera", "operator")]
OperatorOrAuditor = Annotated[Principal, _require_roles("operator", "auditor")]
Operator = Annotated[Principal, _require_roles("operator")]
Auditor = Annotated[Principal, _require_roles("auditor")]
Admin = Annotated[Principal, _require_roles()]
