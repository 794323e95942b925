from namzu_store.dialects.claude import CallCounter, Usage


def test_a_call_counts_once_however_its_lines_repeat():
    calls = CallCounter()
    begun, whole = Usage(100, 1, 101, 80), Usage(100, 30, 130, 80)
    added = [calls.add("a", usage) for usage in (begun, whole, begun, whole)]
    assert added == [begun, Usage(0, 29, 29), Usage(), Usage()]
    assert calls.add("b", whole) == whole


def test_counting_goes_on_from_what_the_first_release_stored():
    calls = CallCounter({"a": [100, 1, 101, 80, 0, 0, 0.0, 0]})
    assert calls.add("a", Usage(100, 30, 130, 80)) == Usage(0, 29, 29)
