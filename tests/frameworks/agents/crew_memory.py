from crewai import Agent, Crew, Task
from turns import STYLE, turns

porter = Agent(role="Porter", goal="Open lockers.", backstory=STYLE, llm="openai/gpt-4o-mini")
task = Task(description="{message}", expected_output="One sentence.", agent=porter)
crew = Crew(agents=[porter], tasks=[task], memory=True)

for _, message in turns():
    print(crew.kickoff(inputs={"message": message}).raw)
