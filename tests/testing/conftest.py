import pytest

import liteq


@pytest.fixture
def jobs():
    app = liteq.App()
    yield app
    app.close()
