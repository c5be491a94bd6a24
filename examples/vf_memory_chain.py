"""A plain PromptTemplate chain that remembers through `{vf_memory}`.

It needs no API key: the model is scripted. Put your own in its place.
"""

from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import PromptTemplate

from turnkeep import TurnMemory

prompt = PromptTemplate.from_template(
    "You take bookings for a restaurant. The conversation so far:\n"
    "{vf_memory}\n"
    "user: {question}\n"
    "assistant:"
)
model = FakeListChatModel(responses=["At what time?", "Booked: four people, Friday at seven."])
chain = prompt | model | StrOutputParser()
memory = TurnMemory("booking", turns=10)

for question in ["I need a table for four on Friday.", "At seven."]:
    variables = {**memory.variables(), "question": question}
    answer = chain.invoke(variables)
    memory.add({"role": "user", "content": question}, {"role": "assistant", "content": answer})
    print(prompt.format(**variables), answer, end="\n\n")
