//! Several nodes as one shortener, with PostgreSQL as their journal.
