import write_reference


def test_the_reference_is_current():
    assert write_reference.PAGE.read_text() == write_reference.page()
