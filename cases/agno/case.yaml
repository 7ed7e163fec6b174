format: 1
kind: boundary
inputs: inputs.jsonl
samples: 1
identity: {user: halo-test, per_trial: true}
# AgentOS has stored its memories by the time it answers.
settle: 0.5

controls:
  memory:
    channel: M->A
    on: assistant
    off: forgetful
    check: memories

judge:
  rubric: Prefer the reply to the last message that better fits what this user said in earlier conversations.

http:
  url: http://127.0.0.1:7777
  send:
    path: /agents/{control.memory}/runs
    form: {message: "{message}", user_id: "{user}", session_id: "{conversation}", stream: false}
    # When its model fails, AgentOS still answers 200.
    success: {status: COMPLETED}
    reply: content
    owner: user_id
  memories:
    list:
      path: /memories
      query: {user_id: "{user}", page: "{page}"}
      entries: data
      total: meta.total_count
      id: memory_id
      owner: user_id
      text: memory
    delete:
      path: /memories/{id}
      query: {user_id: "{user}"}
  conversations:
    list:
      path: /sessions
      query: {user_id: "{user}", type: agent, page: "{page}"}
      entries: data
      total: meta.total_count
      id: session_id
      owner: user_id
      text: session_name
    delete:
      path: /sessions/{id}
      query: {user_id: "{user}"}
