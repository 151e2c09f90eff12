// Giving a follow-up such as "how much storage does it come with?" its subject.
// These are suggestions, which the operator sees and can change before anything is stored.

const PRONOUN = /\b(?:(its|his|their)|it|he|she|him|they|them|th(?:is|at) one)\b/i;

const words = (text) => ` ${(text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join(" ")} `;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;

export function mentions(text, name) {
  const wanted = words(name);
  return Boolean(wanted.trim()) && words(text).includes(UNSPACED.test(name) ? wanted.trim() : wanted);
}

/** The facts' subjects that the conversation names, from its last message back. */
export function subjectsIn(messages, facts) {
  const named = messages.toReversed().flatMap(({ content }) =>
    facts.flatMap((fact) => [fact.subject, ...(fact.aliases ?? [])].filter((name) => name && mentions(content, name)).slice(0, 1)),
  );
  return [...new Set(named)];
}

export function withSubject(question, subject) {
  if (!subject || mentions(question, subject)) return question;
  if (!PRONOUN.test(question)) return `${subject}: ${question}`;
  return question.replace(PRONOUN, (_, possessive) => (possessive ? `${subject}'s` : subject));
}
