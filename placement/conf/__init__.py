"""placement.conf, read with oslo.config into `placement.model.settings.Settings`.

Start with loading.py, which finds and reads the files. options.py derives the options from the
settings' fields, and descriptions.py has their help. spelling.py reports the names that nothing
reads.
"""
