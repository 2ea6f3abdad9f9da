"""Real damage to a SQLite file."""

import sqlite3
import subprocess
import sys
from contextlib import closing

# In a process of its own: closing the file here would drop the locks of a server in this one.
OVERWRITE = """
import sys
with open(sys.argv[1], "r+b") as file:
    file.seek(int(sys.argv[2]))
    file.write(b"\\xff" * int(sys.argv[3]))
"""


def corrupt(path, name):
    """Overwrite the first page of a table or an index, so that a running server reads it from the disk."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name])
        ((size,),) = database.execute("PRAGMA page_size")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        subprocess.run(
            [sys.executable, "-Sc", OVERWRITE, path, str((page - 1) * size), str(size)], check=True
        )
        # Another connection's commit makes each drop its cache.
        database.execute(f"PRAGMA user_version = {page}")
