"""Trains a CRF in NumPy to find names in made-up sentences, with BIO constraints.

A name's first word is tagged B, and its later ones I. Many words can be either, or no name at all,
so a word alone does not give its tag. A score of -inf keeps I from starting a name.
"""

from typing import Any

import numpy as np

import pylossops

OUTSIDE, B_PLACE, I_PLACE, B_FIRM, I_FIRM = range(5)
PHRASES = {
    OUTSIDE: ["the", "a", "new", "north", "bank", "of", "went to", "works at", "river", "general"],
    B_PLACE: ["new harbour", "north river", "river bank", "bay of storms", "north harbour"],
    B_FIRM: ["north bank", "general motor works", "bank of the north", "new river works"],
}
WORDS = sorted({word for each in PHRASES.values() for phrase in each for word in phrase.split()})
LONGEST, STEPS, RATE = 24, 200, 0.2


def sentences(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """Their words and tags. Padding has the tag -100."""
    words, tags = np.zeros((count, LONGEST), int), np.full((count, LONGEST), -100)
    for row in range(count):
        used = 0
        for kind in rng.choice(list(PHRASES), rng.integers(3, 7), p=[0.6, 0.2, 0.2]):
            for i, word in enumerate(rng.choice(PHRASES[kind]).split()):
                words[row, used] = WORDS.index(word)
                tags[row, used] = kind + (i > 0 and kind != OUTSIDE)
                used += 1
    return words, tags


def features(words: Any) -> Any:
    """For each word, two rows of the weights: its own, and one for the word that follows."""
    return np.stack([words, len(WORDS) + np.roll(words, -1, axis=1)])


def main() -> None:
    rng = np.random.default_rng(0)
    (words, tags), (new_words, new_tags) = sentences(1000, rng), sentences(300, rng)
    weights, transitions, start = np.zeros((2 * len(WORDS), 5)), np.zeros((5, 5)), np.zeros(5)
    for inside in (I_PLACE, I_FIRM):
        start[inside] = transitions[:, inside] = -np.inf
        transitions[[inside - 1, inside], inside] = 0

    for step in range(STEPS + 1):
        loss, (of_emissions, of_transitions, of_start, _) = pylossops.crf_loss(
            weights[features(words)].sum(0), tags, transitions, start=start, return_grad=True
        )
        np.subtract.at(weights, features(words), 5 * RATE * of_emissions)
        transitions -= RATE * of_transitions  # the gradient of a forbidden step is 0
        start -= RATE * of_start
        if step % 50 == 0:
            print(f"step {step:3}: loss {loss:.3f}")

    mask = new_tags != -100
    emissions = weights[features(new_words)].sum(0)
    found, _ = pylossops.crf_decode(emissions, transitions, start=start, mask=mask)
    counts = np.zeros((len(WORDS), 5))
    np.add.at(counts, (words[tags >= 0], tags[tags >= 0]), 1)
    for name, guess in [("each word's usual tag", counts.argmax(1)[new_words]), ("the CRF", found)]:
        print(f"held-out accuracy of {name}: {100 * (guess == new_tags)[mask].mean():.1f}%")


if __name__ == "__main__":
    main()
