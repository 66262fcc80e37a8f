CREATE ROLE sample_v1;
COMMENT ON ROLE sample_v1 IS '{"version":1,"cluster":"sample","kind":"Database.database.example.com","namespace":"shop","namespaceUid":"0b6c1f0e-52d4-4a43-9d0c-6f1f4a7c2e11","name":"orders","uid":"7d9e3a52-8c1b-4f6e-b2a7-3c5d9e0f1a24","provisioned":true}';
