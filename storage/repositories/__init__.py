"""The owners of tables: each module holds the queries that write its own."""
