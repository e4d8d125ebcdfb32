"""Options that several commands take."""

from typing import Annotated

from cyclopts import Parameter

Aligned = Annotated[bool, Parameter(help="The images are aligned crops.")]
