version: 1
description: Inference with Amazon Bedrock, with tools that run in the sandbox only.

params:
  region: {pattern: "[a-z0-9-]+", default: us-east-1}
  host:
    pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"
    default: "bedrock-runtime.${region}.amazonaws.com"
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  server_tools: {pattern: "[a-z_, ]*", default: ""}
  extra_fields: {pattern: "[A-Za-z0-9_, -]*", default: ""}

allow:
  - name: inference
    hosts: "${host}"
    methods: POST
    paths: ["/model/**", /openai/v1/chat/completions, "/anthropic/v1/messages/**"]
    model: {server_tools: "${server_tools}", extra_fields: "${extra_fields}"}
    credential: "${credential}"
    private: "${private}"

tests:
  - name: converses, with its own tools
    request: &converse POST https://bedrock-runtime.us-east-1.amazonaws.com/model/us.amazon.nova-pro-v1%3A0/converse
    body:
      messages: [{role: user, content: [{text: Hello}, {image: {format: png, source: {bytes: AAAA}}}]}]
      toolConfig: {tools: [{toolSpec: {name: look}}]}
    expect: allow
  - name: invokes Claude in another region
    params: {region: eu-west-1}
    request: POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/eu.anthropic.claude-x-v1:0/invoke-with-response-stream
    body: {anthropic_version: bedrock-2023-05-31, max_tokens: 64, messages: [{role: user, content: Hello}]}
    expect: allow
  - name: calls an inference profile by its ARN
    request: POST https://bedrock-runtime.us-east-1.amazonaws.com/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A111122223333%3Aapplication-inference-profile%2Fabc/converse
    body: {messages: []}
    expect: allow
  - name: sends a message to the endpoint that takes Anthropic's own API
    params: {host: bedrock-mantle.us-east-1.api.aws}
    request: POST https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages
    body: {model: m, messages: []}
    expect: allow
  - name: no search
    request: *converse
    body: {messages: [], toolConfig: {tools: [{systemTool: {name: nova_grounding}}]}}
    expect: deny
  - name: no server tool among the model's own fields
    request: *converse
    body: {messages: [], additionalModelRequestFields: {tools: [{type: web_search_20250305}]}}
    expect: deny
  - name: no object from S3
    request: *converse
    body: {messages: [{role: user, content: [{document: {source: {s3Location: {uri: "s3://payroll/a.pdf"}}}}]}]}
    expect: deny
  - name: no stored prompt
    request: POST https://bedrock-runtime.us-east-1.amazonaws.com/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A111122223333%3Aprompt%2FABC/converse
    body: {messages: []}
    expect: deny
  - name: no job that writes to S3
    request: POST https://bedrock-runtime.us-east-1.amazonaws.com/async-invoke
    body: {modelId: m}
    expect: deny
