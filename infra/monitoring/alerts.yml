groups:
  - name: kithface
    rules:
      - alert: KithfaceDown
        expr: up{job="kithface"} == 0
        for: 2m
      - alert: CameraSilent
        expr: kithface_camera_live == 0
        for: 5m
      - alert: CameraBehind
        expr: kithface_camera_lag_seconds > 2
        for: 5m
