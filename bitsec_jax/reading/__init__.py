"""Tables, fossil series and study files, as people save them. Nothing here imports JAX."""
