import pytest


@pytest.fixture
def shop(shop):
    """What a program inherits from its recorder is under test here, so that starts as a user's."""
    shop.fork_server = None
    return shop
