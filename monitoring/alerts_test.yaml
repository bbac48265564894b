# promtool test rules monitoring/alerts_test.yaml
# Each check is of all that fires at that minute, so a case also shows that the others stay quiet.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: GatewayPrivateAddressTried, one try is enough, and it passes
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="address_not_public"}
        values: 0x9 1x30
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="GatewayPrivateAddressTried"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: GatewayDenialsSurging, a trickle of denials is usual, and a flood is not
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="no_matching_rule"}
        values: 0+30x19 600+300x20
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="rate_limited"}
        values: 0+600x40
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="GatewayDenialsSurging"}', value: 1}]

  - name: GatewaySecretSentBack, one masked secret is enough, and a restart is none
    interval: 1m
    input_series:
      - series: gateway_redactions_total{job="sandbox-gateway", instance="a"}
        values: 5x4 0x4 1x30
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="GatewaySecretSentBack"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: GatewayApprovalsUnanswered, an approval that times out
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="approval_timeout"}
        values: 0x9 1x30
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="GatewayApprovalsUnanswered"}', value: 1}]
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: GatewayApprovalsUnanswered, a short wait is usual, and a long one is not
    interval: 1m
    input_series:
      - series: gateway_requests_awaiting_approval{job="sandbox-gateway", instance="a"}
        values: 0 1x9 0 1x30
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="GatewayApprovalsUnanswered"}', value: 1}]

  - name: GatewayCredentialUnavailable, one denial for want of a secret is not an outage
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="credential_unavailable"}
        values: 0 1x18 2+1x10
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GatewayCredentialUnavailable"}', value: 1}]

  - name: GatewayCredentialFetchesFailing, one failed fetch passes, and one every 15 minutes does not
    interval: 1m
    input_series:
      - series: gateway_credential_fetches_total{job="sandbox-gateway", instance="a", source="vault", result="failed"}
        values: 0 1x38 2x14 3x14 4x14
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 27m, exp_samples: []}
      - {expr: *firing, eval_time: 39m, exp_samples: []}
      - expr: *firing
        eval_time: 70m
        exp_samples: [{labels: '{alertname="GatewayCredentialFetchesFailing"}', value: 1}]

  - name: GatewayUpstreamsFailing, one failure in a hundred is usual, and one in two is not
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="allow", reason="allowed"}
        values: 0+100x50
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="allow", reason="upstream_timeout"}
        values: 0+1x19 20+100x30
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="GatewayUpstreamsFailing"}', value: 1}]

  - name: GatewayAuditLogUnwritable, an outage is not also reported as lag
    interval: 1m
    input_series:
      - series: gateway_audit_healthy{job="sandbox-gateway", instance="a"}
        values: 1 0 1x7 0x10
      - series: gateway_audit_lag_seconds{job="sandbox-gateway", instance="a"}
        values: 0x9 30x10
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="GatewayAuditLogUnwritable"}', value: 1}]

  - name: GatewayStoreFilling, it warns before any tenant is refused
    interval: 1m
    input_series:
      - series: gateway_store_used_ratio{job="sandbox-gateway", instance="a"}
        values: 0.6x9 0.75x10
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 18m
        exp_samples: [{labels: '{alertname="GatewayStoreFilling"}', value: 1}]

  - name: GatewayAuditLogLagging, one slow commit passes, and steady lag does not
    interval: 1m
    input_series:
      - series: gateway_audit_healthy{job="sandbox-gateway", instance="a"}
        values: 1x20
      - series: gateway_audit_lag_seconds{job="sandbox-gateway", instance="a"}
        values: 0 1.5 0.01x7 1x10
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="GatewayAuditLogLagging"}', value: 1}]

  - name: GatewayDown, a restart passes, and other jobs are not watched
    interval: 1m
    input_series:
      - series: up{job="sandbox-gateway", instance="a"}
        values: 1 0 1x7 0x10
      - series: up{job="other", instance="b"}
        values: 0x20
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="GatewayDown"}', value: 1}]

  - name: GatewayWorkerDied, one death is enough, and it passes
    interval: 1m
    input_series:
      - series: gateway_worker_deaths_total{job="sandbox-gateway", instance="a"}
        values: 0x9 1x30
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="GatewayWorkerDied"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: GatewayRefusingWork, one refusal passes, and steady ones do not
    interval: 1m
    input_series:
      - series: gateway_requests_total{job="sandbox-gateway", instance="a", decision="deny", reason="overloaded"}
        values: 0 1x18 2+1x10
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GatewayRefusingWork"}', value: 1}]
    alert_rule_test:
      - alertname: GatewayRefusingWork
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: sandbox-gateway, reason: overloaded, severity: critical}
            exp_annotations:
              summary: The gateway keeps answering overloaded.
              next: gateway audit query --since 1h --where reason=overloaded --group-by tenant

  - name: GatewaySlow, quick requests, and then slow ones
    interval: 1m
    input_series:
      - series: gateway_added_latency_seconds_bucket{job="sandbox-gateway", instance="a", le="0.25"}
        values: 0+100x19 1900x30
      - series: gateway_added_latency_seconds_bucket{job="sandbox-gateway", instance="a", le="0.5"}
        values: 0+100x50
      - series: gateway_added_latency_seconds_bucket{job="sandbox-gateway", instance="a", le="+Inf"}
        values: 0+100x50
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="GatewaySlow"}', value: 1}]

  - name: GatewayPolicyRejected, a file that is soon mended passes
    interval: 1m
    input_series:
      - series: gateway_policy_in_sync{job="sandbox-gateway", instance="a"}
        values: 1 0 0 1x6 0x10
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="GatewayPolicyRejected"}', value: 1}]

  - name: GatewayCaExpiresSoon, thirty days ahead
    interval: 1m
    input_series:
      - series: gateway_ca_expiry_timestamp_seconds{job="sandbox-gateway", instance="a"}
        values: 2592600x20
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="GatewayCaExpiresSoon"}', value: 1}]
