import pytest


@pytest.fixture
def dsn(request):
    """apsw, unless a test asks for "sqlite3"."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_dsn")
