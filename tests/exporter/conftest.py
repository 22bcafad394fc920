import pytest

pytest.register_assert_rewrite("exporter.scene")


@pytest.fixture
def scene():
    """Also checks that the exporter survived the test and exits cleanly, which no sanitizer report allows."""
    from exporter.scene import Scene

    scene = Scene()
    try:
        yield scene
        if scene.exporter is not None:
            assert scene.exporter.stop() == 0, scene.exporter.log()
    finally:
        scene.close()
