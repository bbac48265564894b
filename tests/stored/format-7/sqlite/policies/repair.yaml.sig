{
  "version": 1,
  "name": "repair",
  "digest": "sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f",
  "key": "513fbd71b8740c57",
  "signature": "MTk9/PydDp8zHULNQehpLGYEnBIpzchO/Ewa0HJSsmmyd/9bI+i7e+h4tcWtu3bh49IsMInM3Nb1U/WWTk2pCQ=="
}
