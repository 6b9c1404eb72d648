"""Gunicorn's settings."""

from maskgov.log_settings import LOGGING

threads, timeout, graceful_timeout = 8, 120, 2
control_socket_disable = True
logconfig_dict = LOGGING
