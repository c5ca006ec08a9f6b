import pytest
from partners import halves

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.partner.company import Company


@pytest.fixture(scope="session")
def key():
    return PrivateKey.generate(2048)


@pytest.fixture(scope="session")
def companies():
    """Customers u0 to u24 at A, and u5 to u29 at B."""
    return tuple(map(Company, halves(30, 16, unshared=5)))
