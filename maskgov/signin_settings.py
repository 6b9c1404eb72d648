"""Holds the settings for logging in, and for what a page may load."""

import environ
from django.core.exceptions import ImproperlyConfigured

_env = environ.Env()

AUTH_USER_MODEL = "governance.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "admin:index"
SESSION_COOKIE_AGE = _env.int("MASKGOV_SESSION_HOURS", 10) * 3600
MASKGOV_IDLE_MINUTES = _env.int("MASKGOV_IDLE_MINUTES", 60)
MASKGOV_REQUIRE_TOTP = _env.bool("MASKGOV_REQUIRE_TOTP", False)

ACCOUNT_ADAPTER = "governance.signin.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = False
# The lock-out counts for each user. A count for each address would stop everyone behind one proxy.
ACCOUNT_RATE_LIMITS = {"login_failed": None, "login": "120/m/ip"}
MFA_ADAPTER = "governance.signin.adapters.MfaAdapter"
MFA_FORMS = {
    "authenticate": "governance.signin.forms.CodeForm",
    "reauthenticate": "governance.signin.forms.CodeAgainForm",
}
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "maskgov"
MFA_TOTP_TOLERANCE = 1
MFA_ALLOW_UNVERIFIED_EMAIL = True

SOCIALACCOUNT_ADAPTER = "governance.signin.adapters.SingleSignOnAdapter"
MASKGOV_OIDC_GROUPS_CLAIM = _env.str("MASKGOV_OIDC_GROUPS_CLAIM", "groups")
MASKGOV_OIDC_GROUPS = {
    role: [group.strip() for group in _env.list(f"MASKGOV_OIDC_{role.upper()}_GROUPS", default=[])]
    for role in ("engineer", "officer", "auditor", "admin", "recipient")
}
_forms_go_to = ["'self'"]
if _issuer := _env.str("MASKGOV_OIDC_URL", "").rstrip("/"):
    _provider = _env.url("MASKGOV_OIDC_URL")
    if _provider.scheme != "https" and _provider.hostname not in ("127.0.0.1", "localhost"):
        raise ImproperlyConfigured(
            "MASKGOV_OIDC_URL must start with https://, which is what proves who the provider is."
        )
    _app = {
        "provider_id": "sso",
        "name": _env.str("MASKGOV_OIDC_NAME", "single sign-on"),
        "client_id": _env.str("MASKGOV_OIDC_CLIENT_ID"),
        "secret": _env.str("MASKGOV_OIDC_CLIENT_SECRET"),
        "settings": {
            "server_url": _issuer,
            "oauth_pkce_enabled": True,
            "scope": _env.str("MASKGOV_OIDC_SCOPES", "openid profile email").split(),
        },
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_app]}}
    # Browsers apply this to the redirects after the log-in form, and providers hand on to other hosts.
    _forms_go_to += ["https:", f"{_provider.scheme}://{_provider.netloc}"]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        **{name: ["'self'"] for name in ("script-src", "style-src", "connect-src")},
        "img-src": ["'self'", "data:"],
        "form-action": _forms_go_to,
    }
}
