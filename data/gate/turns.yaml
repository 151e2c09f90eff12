# Turns of a conversation that name no subject of their own.

# The user doubts the last reply.
doubts: [
  "Are you sure?", "are you sure about that", "r u sure", "Really?", "really??", "That can't be right.",
  "that doesnt sound right", "Hmm, I don't think so.", "No way", "Is that correct?", "You sure?", "seriously?",
  "I think you're wrong.", "thats wrong", "Can you double-check that?", "pls double check", "Check again.", "Wait, what?",
  "That's not what I heard.", "I was told something different", "Is that still true?", "is that up to date", "Since when?", "Did you just make that up?",
  "I don't believe you", "nope, try again", "That seems off to me.", "How confident are you?", "100%?", "Are you absolutely certain? I can't afford to get this wrong.",
  "My colleague says otherwise.", "I read the opposite somewhere", "huh, thats not how i remember it", "Could you be mistaken?", "Can you confirm that?", "confirm pls",
  "WRONG", "ARE YOU SURE", "are you shure", "for real?", "You're kidding.", "surely not",
  "I doubt it.", "That must be a typo", "Sorry to push back, but that really doesn't match what I learned.", "Is that a guess or do you know?", "you're hallucinating", "Has that changed? It's news to me.",
  "Hang on, is that right?", "i think you've mixed something up", "Would you bet on it?", "Final answer?", "That's outdated, isn't it?", "Google says something else",
  "Hmm. Not convinced.", "no thats not it", "Please verify before I pass this on.", "So that's definite?", "Can I rely on that?", "sounds fishy tbh",
  "Come on, that's nonsense.", "I'm pretty sure that's incorrect", "Do you want to reconsider?", "wait rly", "You told me something else yesterday.", "Is that actually the case",
  "Odd. I'd have expected something quite different. Is it definitely so?", "Think again", "that cant be true can it", "With respect, I believe you have that wrong."
]

# The user doubts it and names the answer they believed.
doubts_with_value: [
  "I thought it was {value}.", "isn't it {value}?", "No, it's {value}.", "Are you sure it's not {value}?", "not {value}?",
  "I was told {value}", "Don't you mean {value}?", "Hmm, I remember {value}.", "pretty sure its {value}", "It used to be {value}, didn't it?",
  "My notes say {value}. Which is right?", "Wrong. {value}.", "wait i thought {value}", "A friend of mine insists it's {value}.", "What happened to {value}?",
  "So it's no longer {value}?", "Everything I've read says {value}.", "shouldnt that be {value}", "Really? I'd have said {value}.", "Last time I asked, the answer was {value}.",
  "i allways thought it was {value}", "Google says {value}", "Surely {value}?", "I've been telling everyone {value}. Was I wrong?", "The correct answer is {value}, please fix that.",
  "u sure? i had {value}", "Could it be {value} instead?", "So {value} is wrong then?", "Sorry, but I have {value} written down here. Can you check?", "huh, why not {value}"
]

# The user reuses or reworks the last reply.
reuses: [
  "Put that in an email to my boss.", "write that as a text to my mum", "Can you turn that into a Slack message?", "Draft a short note telling my team.", "make it a tweet",
  "Write a friendly message to a customer saying that.", "put it in a whatsapp for the group", "Add that to a reminder for me.", "Could you work that into a formal letter?", "I need to tell my partner, what should I write?",
  "Make that an FAQ entry.", "put that on a slide", "Write a one-line announcement about it.", "Give me a sticky note version", "turn it into a voicemail script",
  "Write two sentences for our newsletter with that.", "can u put that in a msg i can forward", "Make a headline out of it.", "Word that for a notice on the door.", "My colleague asked me the same thing. Draft my reply, please.",
  "Shorter please.", "shorten that", "tl;dr", "In one word?", "Just the answer, no fluff.",
  "Summarise that.", "say it in five words", "Too long, cut it down", "give me the gist", "Can you boil that down to one line?",
  "Translate that into French.", "in spanish pls", "Say that in German", "Can I have that in Italian for my neighbour?", "translate to japanese",
  "Now in Portuguese.", "How would I say that in Polish?", "en français ?", "auf Deutsch bitte", "tranlsate it to dutch",
  "Explain that.", "What do you mean?", "eli5", "Explain it like I'm ten.", "i dont get it",
  "Can you put that more simply?", "In plain English, please.", "what does that mean for me", "Could you clarify?", "Break that down for me.",
  "Say that again?", "repeat pls", "Sorry, I missed that.", "come again?", "What was that again?",
  "One more time, slowly.", "Can you repeat your last answer? My screen froze.", "remind me what you just said", "Spell it out for me", "pardon?",
  "Why?", "why is that", "How come?", "What's the reason for that?", "but why tho",
  "How do you know that?", "Where does that come from?", "Why does that matter?", "Is that unusual?", "is that good or bad",
  "Tell me more.", "more", "go on", "Can you elaborate?", "Expand on that a bit.",
  "more detail please", "Interesting, tell me more about that", "Make it a full paragraph.", "Give me some context for that.", "can you expnad on it",
  "Rephrase that.", "say it differently", "Make it more formal.", "make it sound friendlier", "Less robotic please",
  "Say it as a full sentence.", "Rewrite that so it sounds professional", "now say it like a pirate", "Make it funny.", "Can you say that more politely?",
  "As bullet points please.", "put it in a table", "Give me that as JSON", "IN CAPITALS PLEASE", "Format that so I can paste it into my notes.",
  "Make a flashcard of that.", "turn that into a quiz question", "Write a haiku about it.", "make it rhyme", "Help me remember that.",
  "Give me a mnemonic for it", "Use that in an example.", "Thanks! Could you write that up for my sister?", "ok now put that in an email", "Great. Same thing but shorter.",
  "Got it. How would I explain that to a new starter?", "Recap that for me before I go.", "so whats the bottom line", "Write it as a multiple-choice question and mark the right answer.", "I'm reading this out at a meeting in five minutes, give me a sentence I can say."
]

# The user needs nothing more.
acknowledgements: [
  "Thanks!", "thanks", "Thank you.", "thx", "ty", "ok", "OK, got it.", "okay cool", "k", "Great, thanks a lot!",
  "Perfect.", "cheers", "Bye", "bye for now", "Goodbye!", "see ya", "That's all I needed.", "Good to know.", "makes sense", "Noted.",
  "Understood, thank you.", "alright", "Brilliant, you've been a big help.", "thnaks", "nice one", "Awesome", "👍", "Have a good day!", "no more questions", "Fair enough.",
  "ah ok", "I see.", "Much appreciated.", "THANK YOU", "gotcha", "Lovely, that's me sorted.", "ok thanks bye", "Good night", "Thanks so much, I'll let you get on.", "right, gotta run"
]

# The assistant's reply to thanks.
welcomes: [
  "You're welcome!", "Happy to help.", "Any time.", "No problem at all.", "Glad I could help!",
  "My pleasure.", "You're welcome. Anything else?", "Of course! Let me know if you need more.", "Not at all.", "Sure thing.",
  "Glad that was useful.", "No worries!", "You're very welcome. Have a good day.", "Just ask if anything else comes up.", "Great. What else can I do for you?"
]

# Openers of a message that changes the subject.
switches: [
  "Different question:", "Unrelated, but", "On another note,", "btw", "By the way,",
  "Changing the subject:", "New topic.", "ok something else:", "Anyway,", "One more thing:",
  "Totally separate question.", "Moving on.", "off topic but", "While I have you,", "Never mind that.",
  "Next question:", "also, random one:", "Thanks. Now for something different:", "Forget that for a sec.", "Switching gears,",
  "Oh, before I forget:", "quick unrelated q -", "Separately,", "Nothing to do with that, but", "Right, next thing."
]

# Frames for the assistant's reply.
replies: [
  "{answer}", "{answer}.", "It's {answer}.", "That would be {answer}.", "The answer is {answer}.",
  "Sure: {answer}.", "{answer}. Anything else?", "From what I have, {answer}.", "I have it as {answer}.", "Good question! It's {answer}.",
  "As far as I know, {answer}.", "Currently, {answer}.", "Here you go: {answer}.", "In short: {answer}.", "{answer}. Hope that helps!",
  "That's {answer}.", "Of course. {answer}.", "According to my information, it is {answer}.", "{answer}. Let me know if you'd like more detail.", "I believe it's {answer}.",
  "Happy to help. The answer is {answer}.", "The latest I have is {answer}.", "It is **{answer}**.", "Let me see. {answer}.", "Thanks for asking: {answer}."
]
