"""The numbers by which facts are chosen and told, each with its reason.

A figure for chains is the share of MQuAKE-hard's 100 tuning cases whose last hop is reached: 79
with all facts stored, and 45 where an oracle stands in for the model on two fifths of them.
"""

MAX_FACTS = 8
"""The most facts in one prompt, since a small model uses all that it is told."""
RELATED = 0.05
"""Below this similarity no fact is used. The judge alone gives one to a bare "continue"."""
FOREIGN_NAMED, FOREIGN_UNNAMED = 0.45, 0.7
"""Outside English, the similarities that score 0.5, with and without the subject's name."""
PLAIN = 0.9
"""From this similarity, a message can be the stored question in other words."""

MAX_HOPS = 4
"""The length of MQuAKE's longest chains."""
FURTHER_HOP = 0.2
"""The share of the threshold that a hop needs. With the whole threshold, chains are 64 and 39."""
FIRST_HOP = 0.06
"""The same for a first hop that further ones bear out. The judge can mistake which comes first."""
LEADS_ON = 0.02
"""Below this share of `infer`, the facts about a target are not judged. Chains lose nothing."""
RELATIONS = 8
"""The relations that are judged for an unedited hop. With 4, chains are 79 and 34."""
OTHER_KIND = 0.6
"""The weight of a relation that is seldom said of the entity's kind. With 1, 79 and 43."""

STATES = 0.6
"""From this score, a sentence states a fact. Of the tuning replies' sentences that name the
subject, those that state the fact score 0.65 or more, and four of seven others less than 0.6."""
PHRASE_WORDS = 6
"""A longer target is a sentence, which cannot stand in the place of a name or a command."""
OF_A_SUBJECT = 8
"""The most facts that one subject or value brings into question, so that the work is bounded."""
CORRECTIONS = 16
"""The most corrections of one reply. Each costs a prefill, or a call of the upstream."""

ASKS_TARGET, MAY_ASK_TARGET = 0.7, 0.2
"""From the first share of `answer`, a short answer's examples copy the target. Below the second,
they take a step of reasoning."""
