"""Declares the Django app that stores the sessions of Delphix clients."""

from django.apps import AppConfig


class ServerConfig(AppConfig):
    name = "runs.delphix.server"
    label = "delphix_serving"
