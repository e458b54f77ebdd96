"""Joins `app.py` to a WIT world. `rayprism mode build` and `policy build` start componentize-py on a module here."""
