"""Where the log goes and how it looks, as oslo.log's options in placement.conf say."""

import logging

from oslo_config import cfg
from oslo_log import log

from placement.conf.loading import Configuration
from placement.conf.origins import DEFAULT, Origins
from placement.model.errors import SetupError
from placement.wsgi import request_log

_FILE_NAME = "placement-api.log"


def set_up(configuration: Configuration) -> None:
    conf = configuration.reread(log.register_options)
    # oslo.log would name the file after the WSGI server, and without one write to stdout.
    if conf.log_dir:
        conf.set_default("log_file", _FILE_NAME)
    conf.set_default("use_stderr", not (conf.log_file or conf.use_journal))
    try:
        log.setup(conf, "placement")
    except log.LogConfigError as error:
        raise _refusal(conf, error, "log_config_append") from error
    except OSError as error:
        cause = f"{error.filename or 'the log'}: {error.strerror or error}."
        raise _refusal(conf, cause, "log_dir", "log_file", "use_syslog") from error
    except (ImportError, TypeError, ValueError) as error:
        suspects = "default_log_levels", "syslog_log_facility", "use_journal"
        raise _refusal(conf, error, *suspects) from error
    if _has_default_format(conf):
        for handler in logging.getLogger().handlers:
            assert handler.formatter is not None
            handler.setFormatter(RequestLineFormatter(handler.formatter, conf.log_date_format))


def _refusal(conf: cfg.ConfigOpts, cause: object, *options: str) -> SetupError:
    named = Origins(conf).naming(DEFAULT, *options)
    return SetupError(f"{named}: Logging cannot be set up: {cause}")


def _has_default_format(conf: cfg.ConfigOpts) -> bool:
    if conf.log_config_append or conf.use_json:
        return False
    origin = conf.get_location("logging_default_format_string")
    return origin is not None and origin.location == cfg.Locations.opt_default


class RequestLineFormatter(logging.Formatter):
    """Formats a request's line as oslo.log would, without its costly search for a context.

    Every other record goes to the `usual` formatter.
    """

    def __init__(self, usual: logging.Formatter, date_format: str) -> None:
        line = "%(asctime)s.%(msecs)03d %(process)d %(levelname)s %(name)s [-] %(message)s"
        super().__init__(line, date_format)
        self._usual = usual

    def format(self, record: logging.LogRecord) -> str:
        if record.name == request_log.LOG.name:
            return super().format(record)
        return self._usual.format(record)
