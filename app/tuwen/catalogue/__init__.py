"""Photos, captions and questions: the truth, kept in SQL and a folder."""
