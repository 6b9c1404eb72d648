"""Provides the forms that ask for a secret, each behind the lock-out."""

from allauth.mfa.base import forms as mfa
from django.contrib.auth import forms as auth

from governance.signin.adapters import guarded


class _GuardedCode(mfa.BaseAuthenticateForm):
    def clean_code(self) -> str:
        with guarded("code", self.user.username):
            return super().clean_code()


class CodeForm(_GuardedCode, mfa.AuthenticateForm):
    pass


class CodeAgainForm(_GuardedCode, mfa.ReauthenticateForm):
    pass


class PasswordChangeForm(auth.PasswordChangeForm):
    def clean_old_password(self) -> str:
        with guarded("password", self.user.get_username()):
            return super().clean_old_password()
