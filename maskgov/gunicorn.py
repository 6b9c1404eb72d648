"""Holds Gunicorn's settings."""

from maskgov.log_settings import LOGGING

threads = 8
timeout = 120
graceful_timeout = 2
control_socket_disable = True
logconfig_dict = LOGGING
