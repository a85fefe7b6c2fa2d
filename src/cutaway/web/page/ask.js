// Questions go to the server, or in an exported page to the answers inside it.

import { answerAlone } from "./embedded.js";
import { Refusal } from "./problems.js";

const embedded = document.getElementById("embedded")?.textContent;
const contents = embedded && JSON.parse(embedded);
export const isExported = Boolean(contents);

let pending = 0;

/**
 * @template {keyof Answers} Question
 * @param {Question} question
 * @param {Asked} asked
 * @returns {Promise<Answers[Question]>}
 */
export async function ask(question, asked = {}) {
  if (contents) return answerAlone(contents, question, asked);
  document.body.ariaBusy = String(++pending > 0);
  try {
    return await askQuietly(question, asked);
  } finally {
    // After the caller has drawn the answer.
    setTimeout(() => {
      document.body.ariaBusy = String(--pending > 0);
    });
  }
}

/**
 * The page does not look busy meanwhile.
 * @template {keyof Answers} Question
 * @param {Question} question
 * @param {Asked} asked
 * @returns {Promise<Answers[Question]>}
 */
export async function askQuietly(question, asked = {}) {
  const request = { method: "POST", body: new URLSearchParams(asked) };
  const response = await fetch(`api/${question}`, request).catch(() => {
    throw new Refusal("The viewer has stopped. Run `cutaway open` again.");
  });
  const answer = await response
    .json()
    .catch(() => ({ error: `the viewer answered ${response.statusText}` }));
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}
