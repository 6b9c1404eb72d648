"""Lists the kinds of sensitive data, under Cloud DLP's name wherever it has one."""

from enum import StrEnum
from typing import Self


class InfoType(StrEnum):
    label: str
    """The label says what a column of this type holds, in words that fit into a sentence."""

    def __new__(cls, name: str, label: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.label = label
        return member

    @property
    def has_words(self) -> bool:
        """Return whether the type's values are words, which people join with spaces, dots or hyphens as they please."""
        return self in (InfoType.PERSON_NAME, InfoType.USER_NAME, InfoType.STREET_ADDRESS)

    PERSON_NAME = "PERSON_NAME", "names"
    EMAIL_ADDRESS = "EMAIL_ADDRESS", "e-mail addresses"
    PHONE_NUMBER = "PHONE_NUMBER", "phone numbers"
    STREET_ADDRESS = "STREET_ADDRESS", "street addresses"
    POSTAL_CODE = "POSTAL_CODE", "postcodes"
    LOCATION = "LOCATION", "towns and other places"
    LOCATION_COORDINATES = "LOCATION_COORDINATES", "map coordinates"
    DATE_OF_BIRTH = "DATE_OF_BIRTH", "dates of birth"
    DATE = "DATE", "dates in a person's life"
    AGE = "AGE", "ages"
    GENDER = "GENDER", "gender"
    USER_NAME = "USER_NAME", "user names"
    FREE_TEXT = "FREE_TEXT", "free text"
    GENERIC_ID = "GENERIC_ID", "identifiers of people"
    US_SOCIAL_SECURITY_NUMBER = "US_SOCIAL_SECURITY_NUMBER", "social security numbers"
    US_INDIVIDUAL_TAXPAYER_IDENTIFICATION_NUMBER = "US_INDIVIDUAL_TAXPAYER_IDENTIFICATION_NUMBER", "US taxpayer numbers"
    US_EMPLOYER_IDENTIFICATION_NUMBER = "US_EMPLOYER_IDENTIFICATION_NUMBER", "US employer numbers"
    US_DRIVERS_LICENSE_NUMBER = "US_DRIVERS_LICENSE_NUMBER", "driving licence numbers"
    CANADA_SOCIAL_INSURANCE_NUMBER = "CANADA_SOCIAL_INSURANCE_NUMBER", "Canadian social insurance numbers"
    UK_NATIONAL_INSURANCE_NUMBER = "UK_NATIONAL_INSURANCE_NUMBER", "UK national insurance numbers"
    PASSPORT = "PASSPORT", "passport numbers"
    US_PASSPORT = "US_PASSPORT", "US passport numbers"
    UK_NATIONAL_HEALTH_SERVICE_NUMBER = "UK_NATIONAL_HEALTH_SERVICE_NUMBER", "NHS numbers"
    US_HEALTHCARE_NPI = "US_HEALTHCARE_NPI", "US health providers' numbers"
    GOVERNMENT_ID = "GOVERNMENT_ID", "other official and licence numbers"
    CREDIT_CARD_NUMBER = "CREDIT_CARD_NUMBER", "card numbers"
    CREDIT_CARD_TRACK_NUMBER = "CREDIT_CARD_TRACK_NUMBER", "card track data"
    CVV_NUMBER = "CVV_NUMBER", "card security codes and PINs"
    IBAN_CODE = "IBAN_CODE", "IBANs"
    SWIFT_CODE = "SWIFT_CODE", "SWIFT codes"
    US_BANK_ROUTING_MICR = "US_BANK_ROUTING_MICR", "US bank routing numbers"
    FINANCIAL_ACCOUNT_NUMBER = "FINANCIAL_ACCOUNT_NUMBER", "account numbers"
    MEDICAL_RECORD_NUMBER = "MEDICAL_RECORD_NUMBER", "medical record numbers"
    HEALTH_PLAN_NUMBER = "HEALTH_PLAN_NUMBER", "health plan numbers"
    VEHICLE_IDENTIFICATION_NUMBER = "VEHICLE_IDENTIFICATION_NUMBER", "vehicle numbers and plates"
    IMEI_HARDWARE_ID = "IMEI_HARDWARE_ID", "device numbers"
    MAC_ADDRESS = "MAC_ADDRESS", "MAC addresses"
    IP_ADDRESS = "IP_ADDRESS", "IP addresses"
    URL = "URL", "web addresses"
    PASSWORD = "PASSWORD", "passwords and their hashes"
    AUTH_TOKEN = "AUTH_TOKEN", "tokens and other secrets"
    PHOTO = "PHOTO", "photos of people"
    BIOMETRIC_DATA = "BIOMETRIC_DATA", "biometric data"
    GENETIC_DATA = "GENETIC_DATA", "genetic data"
    MEDICAL_DATA = "MEDICAL_DATA", "health data"
    ETHNIC_GROUP = "ETHNIC_GROUP", "racial or ethnic origin"
    RELIGIOUS_TERM = "RELIGIOUS_TERM", "religious or philosophical beliefs"
    POLITICAL_TERM = "POLITICAL_TERM", "political opinions"
    TRADE_UNION = "TRADE_UNION", "trade union membership"
    SEXUAL_ORIENTATION = "SEXUAL_ORIENTATION", "sex life or sexual orientation"
