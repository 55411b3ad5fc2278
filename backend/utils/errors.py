"""The errors that a user can fix, which are reported without a traceback."""

import sqlite3

from ubt_core.errors import UserError

MENDABLE = UserError, OSError, sqlite3.OperationalError
