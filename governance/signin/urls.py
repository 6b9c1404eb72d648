"""Routes only the parts of django-allauth that maskgov uses: nobody signs up or resets a password by e-mail."""

from allauth.account import views as account
from allauth.mfa.base import views as mfa
from allauth.mfa.recovery_codes import views as recovery
from allauth.mfa.totp import views as totp
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import path
from django.views.generic import RedirectView

from governance.audit.chain import audited
from governance.signin.provider import explaining

urlpatterns = [
    path("login/", account.login, name="account_login"),
    path("logout/", account.logout, name="account_logout"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("confirm/", account.reauthenticate, name="account_reauthenticate"),
    path("two-factor/", mfa.index, name="mfa_index"),
    path("two-factor/code/", mfa.authenticate, name="mfa_authenticate"),
    path("two-factor/confirm/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("two-factor/on/", audited()(totp.activate_totp), name="mfa_activate_totp"),
    path("two-factor/off/", audited()(totp.deactivate_totp), name="mfa_deactivate_totp"),
    path("two-factor/recovery/", recovery.view_recovery_codes, name="mfa_view_recovery_codes"),
    path("two-factor/recovery/new/", audited()(recovery.generate_recovery_codes), name="mfa_generate_recovery_codes"),
    path("oidc/<provider_id>/login/", explaining(oidc.login), name="openid_connect_login"),
    path("oidc/<provider_id>/login/callback/", explaining(oidc.callback), name="openid_connect_callback"),
    path("oidc/cancelled/", RedirectView.as_view(pattern_name="account_login"), name="socialaccount_login_cancelled"),
]
