import json
import random
from contextlib import closing

import pytest

from gateway.audit.verify import checkpoints, pruning
from gateway.audit.verify.signatures import load_keys
from gateway.audit.verify.verifier import verify
from gateway.storage.opening import open_chains, open_pruner
from tests.audit.kit import KEY
from tests.audit.logs import at, edit, log, rehash, remove, shared_log

__all__ = ["log", "shared_log"]

#        1  2 3  4  5 6  7 8 9  10
USUAL = "a+ a a. b+ b c+ b b b+ c"


class KilledError(Exception):
    pass


def die(amount):
    raise KilledError


def parts(log):
    return open_chains(log.url, log.state), load_keys([log.state.audit_public_key])


def prune(log, before, report=None, advance=lambda amount: None):
    chains, keys = parts(log)
    report = report or verify(chains, keys, before=before)
    with closing(open_pruner(log.url, log.state)) as pruner:
        return pruning.prune(chains, pruner, KEY, report, before, "test", advance)


def test_old_events_go_and_the_chains_go_on(log):
    log.write(USUAL)
    kept = log.keep()
    assert log.passes("prune", "--before", at(8), "--dry-run").startswith("Would remove 7 events")
    assert len(log.rows()) == 10
    assert log.passes("prune", "--before", at(8)).startswith("Removed 7 events")
    assert [row[0] for row in log.rows()] == [8, 9, 10, 11, 12]
    assert set(json.loads(log.rows()[-1][1])["heads"]) == {"b", "c"}
    log.write("b c+")
    said = log.passes("verify", *kept)
    assert "Pruned under a signed marker: 7 events" in said
    assert "matches the checkpoint file" in said
    assert log.passes("prune", "--before", at(8)).startswith("Nothing to remove")
    log.tamper(lambda rows: remove(rows, 8))
    assert "seq 4 was removed" in log.fails("verify")


def test_positions_are_not_given_out_again_when_everything_goes(log):
    log.write("a+ a a+")
    kept = log.keep()
    log.write("a")
    for _ in range(2):
        log.passes("prune", "--before", "now")
    log.write("a a.")
    assert [row[0] for row in log.rows()] == [5, 6, 7, 8]
    assert "proves nothing about them" in log.passes("verify", *kept)


def test_a_checkpoint_of_exactly_what_was_pruned_proves_nothing(log):
    log.write("a+ a a.")
    kept = log.keep()
    log.passes("prune", "--before", "now")
    assert "proves nothing about them" in log.passes("verify", *kept)


@pytest.mark.parametrize("options", [(), ("--only-old",)])
def test_nothing_is_removed_from_a_tampered_log(log, options):
    log.write(USUAL)
    log.tamper(lambda rows: (edit(rows, 5), rehash(rows)))  # Only position 9 shows it.
    rows = log.rows()
    assert "Nothing was removed." in log.fails("prune", "--before", at(7), *options)
    assert log.rows() == rows


def test_a_writer_removed_before_a_prune_still_shows_after_it(log):
    log.write(f"z+ z. {USUAL}")
    kept = log.keep()
    log.tamper(lambda rows: remove(rows, 3, 4, 5))
    assert "writer a was removed" in log.fails("prune", "--before", at(8), *kept)
    log.passes("prune", "--before", at(8))
    assert "removed before a prune" in log.fails("verify", *kept)


def test_a_marker_cannot_be_forged_or_left_out(log):
    log.write(USUAL)
    log.passes("prune", "--before", at(8))
    rows = log.rows()
    log.restore(rows[:-2])
    assert "was removed" in log.fails("verify")
    rows[-1][1] = rows[-1][1].replace('"through":7', '"through":9')
    log.restore(rows[2:])
    assert "signature does not hold" in log.fails("verify")


def test_a_marker_cannot_be_replayed(log):
    log.write(USUAL)
    log.passes("prune", "--before", at(6))
    markers = log.rows()[-2:]
    log.passes("prune", "--before", at(9))
    log.restore([*log.rows()[:2], *markers])
    assert "was removed" in log.fails("verify")

    log.clear()
    log.write("x+ x x x x.")
    kept = log.keep()
    log.tamper(lambda rows: rows.extend(markers))
    assert "stands among the pruned" in log.fails("verify")
    log.restore(markers)
    assert "another log's" in log.fails("verify", *kept)


def test_no_event_can_be_hidden_among_the_pruned(log):
    log.write(USUAL)
    old = log.rows()[1]
    log.passes("prune", "--before", at(8))
    log.tamper(lambda rows: rows.append(old))
    assert "position 2 " in log.fails("verify")


def test_a_prune_that_died_half_way_verifies_and_the_next_finishes_it(log):
    log.write("a+ " + "a " * 400 + "a+")
    kept = log.keep()
    with pytest.raises(KilledError):
        prune(log, at(400), advance=die)
    assert "149 of its events are still there" in log.passes("verify", *kept)
    assert log.passes("prune", "--before", at(1)).startswith("Removed 149 events")
    assert "not finished" not in log.passes("verify", *kept)


def test_of_two_prunes_that_began_together_one_must_begin_again(log):
    log.write(USUAL)
    late = verify(*parts(log), before=at(5))
    prune(log, at(8))
    log.write("c+")
    log.passes("prune", "--before", "now")  # Removes the marker that the late one would follow.
    with pytest.raises(pruning.ContestedError):
        prune(log, at(5), late)
    log.passes("verify")


def test_a_verification_that_a_prune_overtakes_begins_again(log):
    log.write("a+ " + "a " * 1100 + "a+")
    report = verify(*parts(log), advance=lambda _: len(log.rows()) > 99 and prune(log, at(1090)))
    assert (report.marker.removed.count, report.summary.count) == (1089, 1104)


@pytest.mark.parametrize(("before", "words"), [("6m", "months"), ("2999-01-01", "future")])
def test_a_time_that_would_remove_too_much_is_refused(log, before, words):
    assert words in log.fails("prune", "--before", before, status=2)


def test_every_checkpoint_file_holds_through_any_writing_and_pruning(log, tmp_path):
    chance, (chains, keys), files = random.Random(7), parts(log), []
    log.write("a+ b+")
    for turn in range(5):
        words = chance.choices(["a", "b", "a+", "b+"], k=5)
        log.write(" ".join([f"w{turn}+", *words, f"w{turn}."]))
        (path := tmp_path / "kept").write_text(checkpoints.text_of(verify(chains, keys).summary, 0))
        files.append(checkpoints.load(path))
        prune(log, at(chance.randint(1, log.count + 1)))
        for kept in files:
            assert verify(chains, keys, kept).summary.count >= kept.count


def test_a_commit_in_doubt_is_known_as_stored_after_it_was_pruned(log):
    log.write("a+ a a+")
    log.passes("prune", "--before", "now")
    assert "a" not in {json.loads(body)["writer"] for _, body, _ in log.rows()}
    assert [log.store.holds("a", seq) for seq in (2, 3, 4)] == [True, True, False]
    assert not log.store.holds("b", 1)
