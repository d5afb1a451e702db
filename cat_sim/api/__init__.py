"""The Python interface. `public.py` lists what `import cat_sim` offers."""
