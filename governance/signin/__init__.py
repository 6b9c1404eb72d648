"""Who is at the door: passwords, codes, single sign-on, tokens and sessions."""
