"""Extraction and narrative by a language model at an OpenAI-compatible endpoint. Only a user can name one."""

import os
import re
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, Field, ValidationError, create_model

from monai_breast.data.concepts import ConceptBank, concept_phrase
from monai_breast.data.report_text.extraction import Extraction, Mention, extract, settled
from monai_breast.data.report_text.sentences import imaging_sentences
from monai_breast.data.report_text.terms import terms_of, without_diagnoses
from monai_breast.errors import InputError

KEY_VARIABLE = "MONAI_BREAST_LLM_KEY"
_TIMEOUT_S = 300
_CONCEPT_TOKENS, _NARRATIVE_TOKENS = 2000, 600  # a small model may never stop
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EXTRACT = (
    "You read a breast MRI report. List each concept below that the report states (present: true) or denies (present: "
    "false), with the report's exact words for it. Leave out concepts that it does not mention. Say whether it "
    "describes several lesions.\n\nConcepts:\n"
)
_NARRATE = (
    "Reword this breast MRI report as one fluent paragraph. Keep the side, every descriptor, every number with its "
    "unit, and the category, in the same words. Add no finding, opinion or advice."
)
Answer = TypeVar("Answer", bound=BaseModel)


class Narrative(BaseModel):
    narrative: str


class LanguageModel:
    """The key comes from `KEY_VARIABLE` alone, so that no other service's key is sent to this one."""

    def __init__(self, url: str | None, model: str | None) -> None:
        if not model or not url or not re.fullmatch(r"https?://(?:[\w.-]+|\[[\w:]+\])(?::\d{1,5})?(?:/[!-~]*)?", url):
            raise InputError("A language model needs its name, and its URL, such as http://127.0.0.1:8080/v1.")
        # Neither a redirect nor a proxy may carry patients' text beyond the address that was named.
        http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=urlsplit(url).hostname not in _LOOPBACK)
        key = os.environ.get(KEY_VARIABLE) or "none"
        self.model = model
        self.client = openai.OpenAI(
            base_url=url, api_key=key, organization="", project="", timeout=_TIMEOUT_S, max_retries=1, http_client=http
        )

    def extract(self, text: str, bank: ConceptBank, *, shared: bool = False) -> Extraction:
        """It gets only the sentences about images, without diagnoses. A concept counts only if its words are there."""
        sentences = [without_diagnoses(one) for one in imaging_sentences(text) if _describes(one, bank)]
        if not sentences:
            return settled((), bank, several=shared)
        ids: Any = Literal[tuple(bank.concepts)]
        item: Any = create_model("Concept", words=(str, Field(max_length=200)), concept=(ids, ...), present=(bool, ...))
        items = (list[item], Field(max_length=len(bank.concepts)))
        schema = create_model("Concepts", concepts=items, several_lesions=(bool, ...))
        listed = "\n".join(f"{concept}: {concept_phrase(concept)}" for concept in bank.concepts)
        answer: Any = self._ask(_EXTRACT + listed, ". ".join(sentences), schema, _CONCEPT_TOKENS)
        if answer is None:
            return Extraction((), "the language model gave no usable answer")
        mentions = (
            Mention(one.concept, one.present, one.words, sentence)
            for one in answer.concepts
            for sentence in sentences
            if (words := one.words.strip(" .").lower()) and words in sentence.lower()
        )
        found, by_rules = settled(mentions, bank, several=answer.several_lesions), extract(text, bank, shared=shared)
        unconfirmed = not found.findings.items() <= by_rules.findings.items()
        flags = (found.flag, by_rules.flag, "the rules do not confirm the language model" * unconfirmed)
        return Extraction(found.mentions, "; ".join(dict.fromkeys(filter(None, flags))))

    def narrate(self, template: str) -> str:
        """It gets the template's sentences, which hold no id. Without a usable answer, the result is empty."""
        answer = self._ask(_NARRATE, template, Narrative, _NARRATIVE_TOKENS)
        return " ".join(answer.narrative.split()) if answer else ""

    def _ask(self, task: str, text: str, schema: type[Answer], tokens: int) -> Answer | None:
        try:
            reply = self.client.chat.completions.parse(
                model=self.model,
                messages=[{"role": "system", "content": task}, {"role": "user", "content": text}],
                response_format=schema,
                max_completion_tokens=tokens,
            )
            return reply.choices[0].message.parsed
        except (ValidationError, openai.LengthFinishReasonError, openai.ContentFilterFinishReasonError):
            return None
        except (openai.OpenAIError, ValueError, TypeError, AttributeError, IndexError) as error:
            cause = f"status {error.status_code}" if isinstance(error, openai.APIStatusError) else type(error).__name__
            raise InputError(
                f"The language model failed ({cause}). Check its URL, its name and {KEY_VARIABLE}."
            ) from error


def _describes(sentence: str, bank: ConceptBank) -> bool:
    """Lines that hold only names, dates or a signature do not, though a surname may be one known word."""
    own = (phrase for phrases in bank.words.values() for phrase in phrases)
    return sum(term.known for term in terms_of(sentence)) > (len(sentence.split()) > 1) or any(
        phrase in sentence.lower() for phrase in own
    )
