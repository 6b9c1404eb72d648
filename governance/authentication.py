from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed

from governance.models import User
from governance.services import user_with_token


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := user_with_token(key):
            return user, None
        raise AuthenticationFailed("This token is unknown or revoked, or its user is switched off.")
