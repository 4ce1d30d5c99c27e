# Prometheus alert rules for rnfsd. Name this file under rule_files, and call the scrape job "rnfsd".
groups:
  - name: rnfsd
    rules:
      - alert: RnfsdDown
        expr: up{job="rnfsd"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "rnfsd on {{ $labels.instance }} does not answer scrapes."
      - alert: RnfsdExportStalled
        expr: rnfsd_export_trouble{kind="stalled"}
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The file system of {{ $labels.export }} does not answer. See rnfsctl requests."
      - alert: RnfsdExportFull
        expr: rnfsd_export_trouble{kind="full"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.export }} is out of space."
      - alert: RnfsdExportSlow
        expr: rnfsd_export_trouble{kind="slow"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls to {{ $labels.export }} keep taking long. See rnfsctl top."
      - alert: RnfsdSyncFailed
        expr: increase(rnfsd_sync_errors_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A disk of {{ $labels.instance }} has failed a write. See the log."
      - alert: RnfsdServerErrors
        expr: increase(rnfsd_errors_total{status=~"IO|SERVERFAULT"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Clients are getting the error {{ $labels.status }}. See rnfsctl trace."
      - alert: RnfsdExportAwaited
        expr: rnfsd_awaited_exports > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "An export's disk or directory is missing, and its clients wait. See rnfsctl status."
      - alert: RnfsdReloadFailed
        expr: rnfsd_last_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The last reload failed, so the files differ from what is served."
      - alert: RnfsdLinesRefused
        expr: rnfsd_refused_lines > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Some paths are not served, as their lines were refused. See rnfsd --check."
      - alert: RnfsdNameServiceSilent
        expr: increase(rnfsd_upcall_timeouts_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The name service is not answering questions about {{ $labels.cache }}."
      - alert: RnfsdCertificateExpires
        expr: (rnfsd_tls_certificate_expiry_seconds > 0) - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} expires within two weeks."
      - alert: RnfsdRevocationListExpires
        expr: (rnfsd_tls_crl_expiry_seconds > 0) - time() < 86400
        labels: { severity: warning }
        annotations:
          summary: "The TLS revocation list of {{ $labels.instance }} expires within a day."
      - alert: RnfsdAuditLinesLost
        expr: increase(rnfsd_audit_lost_lines_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The audit log of {{ $labels.instance }} has had to leave lines out."
      - alert: RnfsdLimitTooLow
        expr: rate(rnfsd_wait_timeouts_total{reason=~".*_(iops|bandwidth)"}[5m]) > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The limit {{ $labels.reason }} makes clients send their calls again. See rnfsctl top."
