{
  "version": 1,
  "name": "repair",
  "digest": "sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f",
  "key": "554529637e9b2c62",
  "signature": "b4vuGD88eH1ECYXn1FCXYn254zsS4YVSSCCKhuEusU8qDSPGHZrq8ZJHUwyZn5406Wxje0OQXGXd3J/0MJvCDA=="
}
