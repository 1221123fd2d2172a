"""`adapt-model`: embeddings for another tokenizer, the saved folder, its proof, and the change in loss."""
