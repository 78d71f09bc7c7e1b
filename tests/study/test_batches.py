from itertools import islice

from ztpdist.study.run.batches import batches
from ztpdist.study.run.progress import Progress


def test_batches_of_a_users_estimator_follow_what_its_cells_really_take(here):
    (here.folder / "mine.py").write_text("def fit(counts):\n    return counts\n")
    experiment = {"size": 4, "rank": 1, "fraction": 1}
    study = here.write(replicates=9000, methods="mine:fit", experiments={"a": experiment}).load()
    progress = Progress.read(study)
    (group,) = progress.unfinished
    made = batches(progress.unfinished, lambda: 100, progress.paces)

    first = list(islice(made, 300))
    assert {len(batch) for batch in first} == {1}
    progress.paces.observe(group, 0.2)
    rest = list(made)
    assert len(rest[0]) == 8
    assert {len(batch) for batch in rest[-100:]} == {1}
    assert [cell.replicate for batch in first + rest for cell in batch] == list(range(9000))
