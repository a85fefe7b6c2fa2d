import os
import random
from bisect import bisect_left, bisect_right
from contextlib import closing

import numpy as np
import pytest

from cutaway.ingest.journal import Journal, LoggedArray
from cutaway.ingest.moments import Moments
from cutaway.ingest.numbering import Numbering
from cutaway.spool.journal_files import JournalFiles


@pytest.mark.parametrize("scale", [1, 2**56])
def test_moments_are_found_as_in_a_sorted_list(scale):
    chance = random.Random(scale)
    for count in (0, 1, 2, 40, 200):
        pairs, asked = (
            [
                (chance.randrange(-6, 6) * 2**60, chance.randrange(-5, 30) * scale)
                for _ in range(each)
            ]
            for each in (count, 100)
        )
        pairs.sort()
        moments = Moments.of(channel=[each[0] for each in pairs], time=[each[1] for each in pairs])
        channel, time = np.array(asked).T
        after = [bisect_right(pairs, each) for each in asked]
        assert moments.position(channel, time, True).tolist() == after
        assert moments.position(channel, time, False).tolist() == [
            bisect_left(pairs, x) for x in asked
        ]
        for found, step in ((moments.last_until, -1), (moments.first_after, 0)):
            assert found(channel, time).tolist() == [
                row + step if 0 <= row + step < count and pairs[row + step][0] == own else -1
                for row, (own, _) in zip(after, asked, strict=True)
            ]


@pytest.fixture
def files(tmp_path):
    with closing(JournalFiles.create(tmp_path, is_named=True)) as made:
        yield made


def test_ids_keep_their_rows_from_one_process_to_the_next(files):
    chance, expected = random.Random(1), {}
    for _ in range(8):
        journal = Journal(files, is_writing=True)
        numbering = Numbering(journal, "ids")
        for count in (0, 30, 600):  # The table grows, and ids meet in its slots.
            ids = [chance.randrange(60) * 2**58 + chance.randrange(50) for _ in range(count)]
            found = numbering.find(np.array(ids, np.uint64))
            assert found.tolist() == [expected.get(each, -1) for each in ids]
            rows = numbering.rows(np.array(ids, np.uint64))
            assert rows.tolist() == [expected.setdefault(each, len(expected)) for each in ids]
        journal.commit()


def test_a_slice_counts_only_once_its_checkpoint_is_whole(files):
    def take_slice(value):
        journal = Journal(files, is_writing=True)
        LoggedArray(journal, "values", np.int64).extend(np.array([value]))
        journal.add("sum", value)
        return journal

    take_slice(1).commit()
    take_slice(20).commit()
    os.ftruncate(files.even_checkpoint, os.fstat(files.even_checkpoint).st_size - 9)
    take_slice(300)
    take_slice(4000).commit()
    journal = Journal(files, is_writing=False)
    assert LoggedArray(journal, "values", np.int64).values.tolist() == [1, 4000]
    assert journal.count("sum") == 4001
