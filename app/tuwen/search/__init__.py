"""FAISS indexes that follow the catalogue, and the queries over them."""
