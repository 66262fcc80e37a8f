"""What each step of this operator is given."""

from database_operator.api import Database
from database_operator.backend.postgres import Postgres
from finalizers import Context

Ctx = Context[Database, Postgres]
