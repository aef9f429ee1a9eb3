"""placement.conf, read with oslo.config into `placement.model.settings.Settings`.

Start with loading.py, which finds and reads the files. options.py derives the options from the
settings' fields, and descriptions.py has their help. syntax.py reads a file's lines, and origins.py
tells which of them set an option. spelling.py reports the names that nothing reads, and values.py
the values that cannot be used.
"""
