"""What the tests of the console and the log share: a mock upstream, and a check of contrast."""

import asyncio
import threading

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

# For each visible text, WCAG's contrast ratio with its background. It gives those under 4.5.
LOW_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => channels(colour).slice(0, 3)
    .map((value) => value / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => node.matches("input, textarea")
    || [...node.childNodes].some((one) => one.nodeType === Node.TEXT_NODE && one.data.trim());
  const texts = [...document.querySelectorAll("body *:not(:disabled)")]
    .filter((node) => node.checkVisibility() && hasText(node));
  if (texts.length < 5) return ["there is hardly any text"];
  return texts.flatMap((node) => [null, ...(node.placeholder ? ["::placeholder"] : [])]
    .map((part) => [getComputedStyle(node, part).color, behind(node)].map(luminance))
    .map(([a, b]) => (Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05))
    .filter((ratio) => ratio < 4.5)
    .map((ratio) => `${ratio.toFixed(2)} ${node.outerHTML.slice(0, 80)}`));
}"""
# The elements that are wider than the window, and the fields that hide some of their text.
OVERFLOWING = """() => [...document.querySelectorAll("body *")]
  .filter((node) => node.checkVisibility())
  .filter((node) => node.getBoundingClientRect().right > innerWidth + 1
    || (node.matches("textarea") && node.scrollHeight > node.clientHeight + 1))
  .map((node) => node.outerHTML.slice(0, 80))"""


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    return JSONResponse({"model": "mock", "choices": [choice | {"finish_reason": finish_reason}]})


class MockUpstream:
    """It replies with the targets that it is told, unless `reply` is set. It waits for `open`."""

    def __init__(self, memory):
        self.app, self.open, self._memory = FastAPI(), threading.Event(), memory
        self.app.post("/v1/{route:path}")(self._answer)
        self.app.get("/v1/models")(lambda: self.models)
        self.reset()

    def reset(self):
        self.reply, self.requests, self.abandoned = None, [], threading.Event()
        self.models = JSONResponse({"data": [{"id": "mock"}]})
        self.open.set()

    async def _answer(self, request: Request):
        self.requests.append(body := await request.json())
        while not self.open.is_set():
            if await request.is_disconnected():
                return self.abandoned.set()
            await asyncio.sleep(0.05)
        if self.reply:
            return self.reply
        last = body["messages"][-1]["content"]
        told = [fact.target for fact in self._memory.facts if fact.target and str(fact) in last]
        return completion(f"It is {' and '.join(told)}." if told else "I do not know.")
