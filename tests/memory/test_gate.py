"""Which facts a question brings up."""

import warnings

import pytest

from disco_edit import Fact, InputError, Memory
from disco_edit.datasets import read_edits
from disco_edit.datasets.records import facts_of
from disco_edit.recall.search import without_aliases

FACTS = [
    Fact("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower"),
    Fact("Who is the father of John Smith?", "Peter"),
    Fact("Who is the mother of John Smith?", "Anna"),
    Fact("When was John Smith born?", "1950"),
    Fact("Where was John Smith born?", "Bergen"),
    Fact("What does Plan A-100 cost?", "$5"),
    Fact("What does Plan A-110 cost?", "$7"),
    Fact("Who is the CEO of Acme?", "Ada Holm"),
    Fact("Ada Holm is a citizen of", "Peru", "Ada Holm"),
    Fact("What is the capital of Peru?", "Cusco"),
    Fact("The official language of Peru is", "Dutch", "Peru"),
    Fact("Who owns Acme?", "Zeta"),
    Fact("Acme owns", "Omega"),
    Fact("Big Ben stands in Berlin."),
    Fact("what is the office wifi password", "hunter2"),
    Fact("Who created C++?", "Bo Lind", "C++"),
    Fact("東京タワーはどこにありますか?", "大阪", "東京タワー"),
]


def remember(facts, **options):
    memory = Memory(**options)
    memory.put_all(facts)
    return memory


def targets(memory, question):
    return [fact.target or fact.prompt for fact in memory.recall(question)]


def recalled(facts, questions):
    return list(map(remember(facts).recall, questions))


def chat(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


@pytest.fixture(scope="module")
def memory():
    return remember(FACTS)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("In what city does the Eiffel Tower stand?", ["Rome"]),
        ("which country is the eiffel tower in", ["Rome"]),
        ("Which city is the Eifel Tower in?", ["Rome"]),
        ("Who designed the Eiffel Tower?", []),
        ("Which city is the CN Tower in?", []),
        ("Who was John Smith's father?", ["Peter"]),
        ("Who is the father of Jane Smith?", []),
        ("In which year was John Smith born?", ["1950"]),
        ("How much is Plan A-100?", ["$5"]),
        ("What does Plan A-120 cost?", []),
        ("What does Plan B-100 cost?", []),
        (
            "What language is spoken in the country that Acme's CEO is a citizen of?",
            ["Ada Holm", "Peru", "Dutch"],
        ),
        (
            "What language is spoken in the country of Acme's CEO?",
            ["Ada Holm", "Peru", "Dutch"],
        ),
        ("Which country is Big Ben in?", ["Big Ben stands in Berlin."]),
        ("Tell me the wifi password of the office.", ["hunter2"]),
        ("Who created C#?", []),
        ("東京タワーはどの都市にありますか?", ["大阪"]),
        ("How many legs has a spider?", []),
        ("?!", []),
    ],
)
def test_the_question_alone_decides(memory, question, expected):
    assert targets(memory, question) == expected


@pytest.mark.parametrize(
    ("fact", "same", "other"),
    [
        (
            Fact("What does Acme's Plan A-100 cost?", "$5", "Acme"),
            "How much does Acme's Plan A-100 cost?",
            "What does Acme's Plan A-110 cost?",
        ),
        (
            Fact("Who was the CEO of Acme in 2019?", "Bo", "Acme"),
            "In 2019, who was the CEO of Acme?",
            "Who was the CEO of Acme in 2005?",
        ),
        (FACTS[7], "Who is the Acme CEO?", "Who is the CFO of Acme?"),
        (
            Fact("Who is the mayor of York?", "Bo"),
            "Who is the mayor of York, England?",
            "Who is the mayor of New York?",
        ),
        (FACTS[1], "Who is the father of Dr John Smith?", "Who is the father of John Smith II?"),
        (Fact("Ada Holm is the CEO of Acme."), "Who is the CEO of Acme?", "Who is the CEO of IBM?"),
        (Fact("The sky is green."), "What colour is the sky?", "What colour is the sea?"),
        (
            Fact("Our refund window is 14 days."),
            "How long is the refund window?",
            "How do I ask for a refund?",
        ),
        (
            Fact("Which key turns the Orbo lamp on?", "F7"),
            "What key do I press to switch the Orbo lamp on?",
            "Which key turns the Orbo lamp off?",
        ),
        (
            Fact("What is the maximum load of the lift?", "400 kg"),
            "what's the lift's max load",
            "What is the minimum load of the lift?",
        ),
        (
            Fact("Who acquired Brightco?", "Acme"),
            "Who was Brightco acquired by?",
            "Who did Brightco acquire?",
        ),
        (Fact("Who coaches Bo Lind?", "Al"), "Who is Bo Lind's coach?", "Who does Bo Lind coach?"),
        (
            Fact("What is the fare from Oslo to Bergen?", "40 euros"),
            "How much is a ticket from Oslo to Bergen?",
            "What is the fare from Bergen to Oslo?",
        ),
        (
            Fact("What is the price of a white copper bottle?", "$9"),
            "How much is the white copper bottle?",
            "What is the price of a red copper bottle?",
        ),
        (
            Fact("When does support for API v2 end?", "In May"),
            "When will API v2 stop being supported?",
            "When does support for API v3 end?",
        ),
    ],
)
def test_a_near_miss_is_another_question(fact, same, other):
    assert recalled([fact], [same, other]) == [[fact], []]


@pytest.mark.parametrize(
    ("first", "second", "subject"),
    [
        ("Where does Bo Lind fly from?", "Where does Bo Lind fly to?", None),
        ("Who is Ada Holm's father?", "Who is Ada Holm's father's father?", None),
        ("Who is Acme's founder?", "What is Acme's founder known for?", None),
        ("What time does Acme open on Monday?", "What time does Acme open on Tuesday?", "Acme"),
        ("Who is the CEO of Acme?", "Who was the CEO of Acme?", None),
        ("Where is Big Ben?", "In what city does Big Ben stand?", "Big Ben"),
        ("What is my password?", "What is your password?", None),
        ("What is the fare from Oslo to Rome?", "What is the fare from Rome to Oslo?", "Oslo"),
        ("What is the price of Acme in $?", "What is the price of Acme in €?", None),
    ],
)
def test_a_prompt_typed_as_stored_gets_its_own_fact(first, second, subject):
    facts = [Fact(first, "Uno", subject), Fact(second, "Due", subject)]
    assert recalled(facts, [first, second.upper()]) == [[fact] for fact in facts]


def test_a_sentence_hides_no_other():
    facts = [
        Fact("Bram is allergic to Penicillin."),
        Fact("Bram is allergic to Aspirin."),
        Fact("The Tarn server is a file server."),
        Fact("The Tarn server is a mail server."),
    ]
    memory = remember(facts)
    assert facts[0] in memory.recall("Is Bram allergic to Penicillin?")
    assert set(memory.recall("What is Bram allergic to?")) == set(facts[:2])
    assert facts[3] in memory.recall("What kind of server is Tarn?")


@pytest.mark.parametrize("name", ["IBM", "Bank of America", "the toy guild"])
def test_a_chain_needs_no_subjects(name):
    facts = [Fact("Who makes the Voltra?", name), Fact(f"Who is the CEO of {name}?", "Bo")]
    assert recalled(facts, ["Who is the CEO of the maker of the Voltra?"]) == [facts]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FACTS[0], Fact("In what city does the Eiffel Tower stand?", "Oslo")),
        (FACTS[0], Fact("Where is the Eiffel Tower located?", "Oslo", "the Eiffel Tower")),
        (FACTS[0], Fact("The Eiffel Tower is in", "Oslo")),
        (FACTS[7], Fact("Who is Acme's current CEO?", "Bo Lind")),
        (Fact("Who is IBM's CEO?", "Al", "IBM"), Fact("Who is the current CEO of IBM?", "Bo")),
        (FACTS[13], Fact("Big Ben is in Madrid.")),
        (FACTS[14], Fact("the wifi password of the office is", "swordfish")),
    ],
)
def test_facts_in_conflict_are_both_kept_with_a_warning(old, new):
    memory = remember([old])
    with pytest.warns(UserWarning, match="fact 2 .* may conflict with fact 1"):
        memory.add_all([new])
    assert memory.conflicts(memory.facts) == [(old, new)]
    assert [memory.recall(fact.prompt) for fact in (old, new)] == [[old], [new]]


def test_a_warning_of_a_conflict_is_short():
    steps = "Open the settings, choose your account, and follow the link that we send. " * 9
    memory = remember([Fact("How do I reset my password?", steps)])
    with pytest.warns(UserWarning, match="may conflict") as caught:
        memory.add("How can I reset my password?", "Call the help desk on 555-0142. " * 9)
    assert len(str(caught[0].message)) < 200


def test_facts_that_differ_in_subject_or_relation_give_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert Memory().add_all(FACTS) == []


def test_a_circle_of_facts_ends():
    memory = remember([Fact("Ada is married to", "Bo"), Fact("Bo is married to", "Ada")])
    question = "Who is the spouse of the spouse of the spouse of Ada?"
    assert sorted(targets(memory, question)) == ["Ada", "Bo"]


NOTICE = (
    "Notice to residents of Elm Court: The laundry room has moved to the basement. Bicycles may no "
    "longer be left in the stairwell. The heating will be switched on from 12 October. Parcels are "
    "held at the porter's lodge for five days. The roof terrace closes at 10 pm."
)
HOTEL = [
    Fact("How much is a double room at the Alder Inn?", "90 euros", "Alder Inn", aliases=("TAI",)),
    Fact("How much is a double room at the Birch Lodge?", "70 euros"),
    Fact("When is breakfast served?", "7 to 10"),
    Fact("Who manages the Birch Lodge?", "Ines Roth"),
    Fact("Dogs are no longer allowed in the restaurant."),
    Fact(NOTICE),
]


@pytest.fixture(scope="module")
def hotel():
    return remember(HOTEL)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Hi, when is breakfast served? Thanks!", {2}),
        ("when is brekfast", {2}),
        ("Can I bring my dog to the restaurant?", {4}),
        ("Which hotel does Ines Roth manage?", {3}),
        ("how much is a double room at tai", {0}),
        ("How long are parcels held?", {5}),
        (chat("Tell me about the Birch Lodge.", "It is a hotel.", "Who manages it?"), {3}),
        (chat("When is breakfast served?", "7 to 10.", "Who wrote Hamlet?"), set()),
        ("When is dinner served?", set()),
        ("thanks, bye", set()),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_the_ways_in_which_people_ask(hotel, question, expected):
    assert set(hotel.recall(question)) == {HOTEL[number] for number in expected}


@pytest.mark.parametrize(
    ("question", "needed"),
    [
        ("When is breakfast, and who manages the Birch Lodge?", {2, 3}),
        ("We drove all night and the car broke down twice. " * 30 + "When is breakfast?", {2}),
        (chat(HOTEL[0].prompt, "90 euros.", "And at the Birch Lodge?"), {1}),
    ],
    ids=["two questions", "a long message", "a follow-up without a verb"],
)
def test_a_hard_message_gets_its_facts_and_perhaps_others(hotel, question, needed):
    assert {HOTEL[number] for number in needed} <= set(hotel.recall(question))
    assert HOTEL[0] not in hotel.recall(question)


@pytest.fixture(scope="module")
def demo():
    return remember(facts_of(read_edits("demo")))


@pytest.mark.parametrize(
    "edit",
    read_edits("demo"),
    ids=lambda edit: edit.subject,
)
def test_a_reasoning_question_of_the_demo_gets_its_fact(demo, edit):
    assert facts_of([edit])[0] in demo.recall(edit.portability["one_hop"][0].prompt)


def test_an_alias_in_capitals_is_not_an_ordinary_word():
    fact = Fact("When does IT Services close?", "5 pm", "IT Services", aliases=("IT", "ITS desk"))
    read = without_aliases("It says IT closes, does it or the its desk?", fact)
    assert read == "It says IT Services closes, does it or the IT Services?"


def test_a_fragment_gets_no_fact():
    facts = [Fact("How long is the free trial?", "21 days")]
    assert recalled(facts, ["continue", "Once upon a time"]) == [[], []]


def test_explain_gives_each_candidate_and_the_threshold_moves_the_cut():
    memory, question = remember(HOTEL), "Which hotel does Ines Roth manage?"
    best, *others = memory.explain(question)
    assert (best.fact, best.used, best.need) == (HOTEL[3], True, "reverse")
    assert others and all(not one.used and one.score < 0.5 for one in others)
    memory.threshold = 0
    assert len(memory.recall(question)) == 1 + len(others)
    memory.threshold = 1
    assert memory.recall(question) == []


def by_target(messages, facts):
    return [float(fact.target in messages[0]["content"] and bool(fact.target)) for fact in facts]


def test_other_gates():
    near_miss = "How much is a single room at the Birch Lodge?"
    assert remember(HOTEL, gate="similarity").recall(near_miss)[0] == HOTEL[1]
    own = remember(HOTEL, gate=f"{__name__}:by_target")
    assert own.recall(chat("I paid 90 euros.", "I see.", "Was that right?")) == [HOTEL[0]]
    with pytest.raises(InputError, match="one number for each"):
        remember(HOTEL, gate=lambda messages, facts: [1]).recall(near_miss)


@pytest.mark.parametrize("gate", ["judge", "similarity"])
def test_an_encoder_whose_cosines_are_all_high(gate):
    memory = remember(HOTEL, sentence_model="intfloat/e5-small-v2", gate=gate)
    assert memory.recall("what time is breakfast") == [HOTEL[2]]
    assert memory.recall("Who wrote Hamlet?") == memory.recall("Wer schrieb den Faust?") == []


def test_a_german_memory():
    facts = [
        Fact("Wie lange dauert die kostenlose Testphase?", "21 Tage"),
        Fact("Was kostet der Tarif 100 im Monat?", "5 Euro"),
    ]
    memory = remember(
        facts, sentence_model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
    assert memory.recall("Wie lang ist der Gratis-Testzeitraum?") == facts[:1]
    assert memory.recall("Was kostet der Tarif 200 im Monat?") == []
