import pytest

from tests.support.subset_sources import DATABASES, Databases


@pytest.fixture(params=DATABASES)
def db(request, world):
    return Databases(request, request.param)


@pytest.fixture
def lite(request, world):
    return Databases(request, "sqlite")


@pytest.fixture
def pg(request, world, postgres):
    return Databases(request, "postgres")


@pytest.fixture
def maria(request, world, mariadb):
    return Databases(request, "mariadb")
